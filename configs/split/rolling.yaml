# Rolling origin: split.fold selects a later test period, and all earlier cascades train
method: rolling
file: null
