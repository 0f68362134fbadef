"""The demo of make run. Each module scene_NN_name here is a scene, played in order of NN.

A scene has a TITLE and a function play(stage). If it needs server settings, it also has a function
settings() that returns them.
"""
