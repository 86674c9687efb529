"""The run directory and the records that it stores."""
