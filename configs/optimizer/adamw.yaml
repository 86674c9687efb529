# AdamW that updates only the user embeddings that a step reads (the default)
name: adamw
