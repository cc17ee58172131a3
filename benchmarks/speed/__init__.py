"""Shardline against its peers: tables of loading and packing speed, and a chart."""
