"""From the pixels of a field to outlined, chosen and measured nuclei."""
