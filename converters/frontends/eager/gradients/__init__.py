"""Models that take gradients. torch's own autograd runs, and the ops that it calls are traced like any others."""
