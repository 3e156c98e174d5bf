"""The compact form read back, which shows that it loses nothing."""

import json
import re

TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|each\(|by\(|(?<!\w)[\dT-]+:[\d:+.Z-]+(?=[ |)\]}])|[\w@.+/-]+|\S')
LITERAL = re.compile(r'".*"|true|false|null|-?\d+')


def read(text):
    return Reader(TOKEN.findall(text)).value()


def width(shape):
    return sum(width(inner) if inner else 1 for _, inner in shape)


class Reader:
    def __init__(self, tokens):
        self.tokens = tokens

    def take(self, token):
        found = self.tokens[0] == token
        if found:
            del self.tokens[0]
        return found

    def value(self):
        if self.take("["):
            return self.items()
        if self.take("{"):
            return self.fields()
        token = self.tokens.pop(0)
        return json.loads(token) if LITERAL.fullmatch(token) else token

    def key(self):
        key = self.value()
        assert self.take(":")
        return key

    def pairs(self, end):
        found = {}
        while not self.take(end):
            key = self.key()
            found[key] = self.value()
        return found

    def is_table(self):
        depth = 0
        for token in self.tokens:
            if depth == 0 and token in ("|", "]", "}"):
                return token == "|"
            depth += (token in ("[", "{")) - (token in ("]", "}"))
        raise AssertionError("it is not closed")

    def shape(self):
        shape = []
        while self.tokens[0] != "|" and not self.take("}"):
            key = self.value()
            shape.append((key, self.shape() if self.take("{") else None))
        return shape

    def row(self, shape):
        return {key: self.row(inner) if inner else self.value() for key, inner in shape}

    def is_one_cell(self):
        depth = 0
        for at, token in enumerate(self.tokens):
            depth += (token in ("[", "{")) - (token in ("]", "}"))
            if depth == 0:
                return self.tokens[at + 1] in ("|", "]")
        raise AssertionError("it is not closed")

    def items(self):
        found = []
        if not self.is_table():
            while not self.take("]"):
                found.append(self.value())
            return found
        shared = self.pairs(")") if self.take("each(") else {}
        shape = self.shape()
        while self.take("|"):
            if width(shape) > 1 and self.is_one_cell() and self.take("["):
                group = [shared | self.row(shape)]
                while self.take("|"):
                    group.append(shared | self.row(shape))
                assert self.take("]")
                found.append(group)
            else:
                found.append(shared | self.row(shape))
        assert self.take("]")
        return found

    def fields(self):
        if self.take("by("):
            name = self.value()
            assert self.take(")")
            found = {record[name]: record for record in self.value()}
        elif self.is_table():
            shared = self.pairs(")") if self.take("each(") else {}
            shape = self.shape()
            found = {}
            while self.take("|"):
                key = self.key()
                found[key] = shared | self.row(shape)
        else:
            return self.pairs("}")
        assert self.take("}")
        return found
