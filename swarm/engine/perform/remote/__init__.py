"""One exchange with a remote peer, over A2A.

A peer that takes our contract can be sent the same exchange again, and knows it for the same. A plain A2A agent
cannot, so its message is sent once. The SDK is imported only when a team has a remote peer.
"""
