"""What a family's metadata is written with, and the samples that it stands for."""
