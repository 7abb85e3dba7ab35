"""The files of labelling tools: BORIS, ELAN, Label Studio and VIA."""
