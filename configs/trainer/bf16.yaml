# Mixed precision, on either device
precision: bf16-mixed
