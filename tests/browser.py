# SPDX-License-Identifier: GPL-2.0-only
"""Headless Chromium, driven through its DevTools pipe with real mouse and key events."""
import base64
import itertools
import json
import subprocess

from harness import wait_for

# Chromium reads commands from descriptor 3 and answers on 4.
LAUNCH = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null'
FLAGS = ("--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--no-zygote",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe")
CTRL, SHIFT = 2, 8


class Browser:
    def __init__(self, spawn, folder, width=1200, height=900):
        self.process = spawn("sh", "-c", LAUNCH, "sh", *FLAGS, f"--user-data-dir={folder}",
                             env={"HOME": str(folder)}, stdin=subprocess.PIPE,
                             stderr=subprocess.DEVNULL, text=False)
        self.ids = itertools.count(1)
        self.unread = b""
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def call(self, method, **parameters):
        request = {"id": next(self.ids), "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                more = self.process.stdout.read1()
                assert more, "Chromium has ended"
                self.unread += more
            text, self.unread = self.unread.split(b"\0", 1)
            message = json.loads(text)
            if message.get("id") == request["id"]:
                assert "error" not in message, message
                return message["result"]
            self.events.append(message)

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        wait_for(lambda: self.evaluate("document.URL + ' ' + document.readyState")
                 == f"{path.as_uri()} complete", f"{path} to load")

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def point(self, element, across=0.5, down=None):
        """A place in what the JavaScript expression `element` gives, which is scrolled into view.

        `across` is a part of its width, and `down` is in pixels, or else half its height."""
        return self.evaluate(f"""(e => {{
            e.scrollIntoView({{ block: "center" }});
            const box = e.getBoundingClientRect();
            return {{ x: box.x + box.width * {across}, y: box.y + {down or "box.height / 2"} }};
        }})({element})""")

    def mouse(self, kind, point, **details):
        self.call("Input.dispatchMouseEvent", type=kind, **point, **details)

    def drag(self, start, end):
        self.mouse("mouseMoved", start)
        self.mouse("mousePressed", start, button="left", clickCount=1)
        self.mouse("mouseMoved", end, button="left", buttons=1)
        self.mouse("mouseReleased", end, button="left", clickCount=1)

    def click(self, element, *place):
        point = self.point(element, *place)
        self.drag(point, point)

    def press(self, *keys, modifiers=0):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers,
                      text=key if len(key) == 1 else "")

    def complaints(self):
        """Script errors, refusals, and requests for anything but the page itself."""
        requests = [event for event in self.events
                    if event["method"] == "Network.requestWillBeSent"]
        return requests[1:] + [event for event in self.events if event["method"]
                               in ("Runtime.exceptionThrown", "Log.entryAdded")]

    def screenshot(self, path):
        picture = self.call("Page.captureScreenshot", captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))
