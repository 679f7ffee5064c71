"""Reads a page back, as a browser would."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def plots(self):
        return [base64.b64decode(found["src"].split(",")[1]) for tag, found in self.tags if tag == "img"]


def drawn_texts(svg):
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(text.itertext()).removeprefix("\u200b") for text in texts]
