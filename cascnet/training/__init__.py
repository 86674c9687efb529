"""The data module, callbacks, loggers and trainer with which models are fitted."""
