"""Finding a model's quote in what the user wrote."""

import re
from difflib import SequenceMatcher

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_LEAST_SHARE = 0.7
_MOST_WORDS = 100


def find_quote(quote: str, text: str) -> str | None:
    """The user's own words for a quote. A model mends a typo or drops a word as it copies, so most of them will do."""
    wanted = [word.casefold() for word in _WORD.findall(quote)[:_MOST_WORDS]]
    found = list(_WORD.finditer(text))
    words = [word[0].casefold() for word in found]
    longest = SequenceMatcher(None, wanted, words, autojunk=False).find_longest_match()
    if not longest.size:
        return None
    start = max(0, longest.b - 2 * longest.a)
    near = words[start : longest.b + 2 * (len(wanted) - longest.a)]
    blocks = SequenceMatcher(None, wanted, near, autojunk=False).get_matching_blocks()[:-1]
    if sum(block.size for block in blocks) < _LEAST_SHARE * len(wanted):
        return None
    first = found[start + blocks[0].b].start()
    last = found[start + blocks[-1].b + blocks[-1].size - 1].end()
    if text[first - 1 : first] in tuple("$€£¥#"):
        first -= 1
    if text[last : last + 1] in tuple("$€£%"):
        last += 1
    return text[first:last]
