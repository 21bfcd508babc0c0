"""The live page.

`live` drives the bench on one thread and knows nothing of the web. It takes frames from a `feeds` feed, has `meter`
read the figures off them, and publishes a `state.Snapshot`. Each open tab only draws the newest snapshot and sends
requests, so no control can keep a value that the bench does not have.
"""
