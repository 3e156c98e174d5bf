"""What earlier releases did otherwise. Their runs must still fold and replay, so each difference is a flag here.

No other module of the core or the engine compares the number of a format. records/upgrade.py mends events as they
are read.
"""

from functools import cache

REVISION = 1  # goes up when a release decides otherwise, and stores nothing that the one before could not read


class Began:
    """By the format in which a run began. These hold to its end, since its events were recorded on them."""

    def __init__(self, format: int) -> None:
        first = format < 2
        self.drops_text_beside_calls = first
        self.hides_drafts_from_rework = first
        self.goes_on_without_unreadable_rules = first
        self.sends_uncounted_files = first
        self.restarts_timers = first  # and never gives one up to wait for a person
        self.has_teams_as_tools = first  # a trace has only a nested team's outcome
        self.lacks_details_of_checks = first

        second = format < 3
        self.approves_raw_arguments = second  # as the model sent them, before validators and defaults
        self.identifies_times_by_offset = second
        self.keeps_messages_that_break_the_guard = second
        self.measures_no_merged_state = second

        third = format < 4
        self.has_other_wording = third


began = cache(Began)


class Planned:
    """By the release that built the roster. They end when a later release resumes the run."""

    def __init__(self, format: int, revision: int) -> None:
        second = format < 3
        self.takes_undeclared_tools_for_reads = second  # and those that only need approval
        self.asks_about_raw_arguments = second
        self.checks_a_call_once = second  # and not again after it has waited
        self.ignores_writes_in_between = second  # so lock, unlock, lock is two writes
        self.ignores_unknown_namesakes = second  # a tool is called again while a write of it is unknown
        self.trusts_what_a_write_returns = second  # without asking `confirm`
        self.writes_beside_look_ups = second
        self.writes_unseen_numbers = second
        self.writes_under_a_veto = second
        self.keeps_reads_fresh = second  # whatever their subject, and whatever was written since
        self.has_few_gaps = second  # of unmade writes, only one that could not be told from an earlier one
        self.numbers_open_work_afresh = second
        self.closes_work_by_plain_text = second
        self.leaves_delegated_work_open = second
        self.drops_remarks = second

        third = format < 4
        self.trusts_the_intakes_wording = third  # a misquoted rule is dropped, and any number in a value is an id
        self.judges_guesses = third  # a rule may block an invented number before the model is told to look it up
        self.forgets_unsourced_writes = third  # a model is not reminded of one that a `source` rule blocked
        self.takes_a_duplicate_for_a_refused_write = third  # so that leaves no gap
        self.bears_with_early_writes = third  # however often they are sent back

        fourth = revision < 1
        self.lets_a_briefing_vouch_for_numbers = fourth  # so "20 hops" are a source for a refund of 20
        self.lets_text_pass_for_numbers = fourth  # an amount of "37" needs no look-up
        self.stops_without_asking = fourth  # the user about a call that their words held back
        self.takes_names_for_prose = fourth  # so a yes to paying "Ann Lee" is one to paying "Bob Ray"
        self.forgets_held_calls = fourth  # once their tool has run for anything
        self.demands_each_described_value = fourth  # so "Jess or Tom" allows neither
        self.keeps_few_bounds_strict = fourth  # neither a date nor a total
