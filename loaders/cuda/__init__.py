"""Feed an NVIDIA GPU. Only card.py and launcher.py talk to the hardware."""
