"""The experiments of Veeramachaneni et al. (2007), with the cross-validation that the paper left undone."""
