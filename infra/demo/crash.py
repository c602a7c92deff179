"""Runs the sample shop into its bug under the real Sentry SDK, and prints the event that the SDK would send.

Usage: crash.py SHOP_FOLDER
"""

import importlib
import json
import sys

import sentry_sdk
from sentry_sdk.envelope import Envelope
from sentry_sdk.transport import Transport


class ToStdout(Transport):
    def capture_envelope(self, envelope: Envelope) -> None:
        if event := envelope.get_event():
            print(json.dumps(event, default=str))


sys.path.insert(0, sys.argv[1])
sentry_sdk.init(transport=ToStdout(), project_root=sys.argv[1], server_name="shop", release="1.0")
shipping = importlib.import_module("shop.shipping")
try:
    shipping.shipping_cost("NZ")
except KeyError:
    sentry_sdk.capture_exception()
