"""AFSD: the model, its losses and the edits of its contrastive loss."""
