"""Travel times learned from past trips: rain, link model, sub-paths, LSTM and ranges."""
