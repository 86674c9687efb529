# Lightning's progress bar for the batches of each epoch
rich_progress_bar: {}
