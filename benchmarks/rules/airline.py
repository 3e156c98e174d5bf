"""Values derived for the airline's tools. Its database is not at hand, so they read what one recording looked up."""

import json
from datetime import datetime, timedelta

from benchmarks.rules.relay import write_tool


class Airline:
    def __init__(self, specs, messages):
        self.specs = specs
        self.reservations = {}
        self.methods = {}
        self.searches = []  # of each search, its journeys; of each journey, its legs
        for message in messages:
            if message["role"] == "tool" and message["content"].startswith(("{", "[")):
                self._learn(message["name"], json.loads(message["content"]))

    def _learn(self, tool, result):
        if tool == "get_reservation_details":
            self.reservations.setdefault(result["reservation_id"], result)
        elif tool == "get_user_details":
            self.methods = result["payment_methods"] | self.methods
        elif tool == "search_onestop_flight":
            self.searches.append(result)

    def tool(self, name):
        derives = {
            "book_reservation": {
                "stops": lambda flights, flight_type: _stops(flights, flight_type),
                "first_method": lambda payment_methods: payment_methods[0]["payment_id"],
                "left_on_first_method": self.left_on_first_method,
            },
            "update_reservation_flights": {
                "stops": lambda flights, reservation_id: _stops(
                    flights, self.reservations[reservation_id]["flight_type"]
                ),
                "price_above_cheapest": self.price_above_cheapest,
                "minutes_above_fastest": lambda flights: self.above_best(flights, _minutes),
            },
            "cancel_reservation": {
                "reservation_and_cabin": lambda reservation_id: (
                    f"{reservation_id}/{self.reservations[reservation_id]['cabin']}"
                ),
            },
        }
        return write_tool(self.specs[name], self.perform, derives.get(name, {}))

    def perform(self, **arguments):
        """A stand-in for every write. All that it keeps is a change of cabin."""
        if "cabin" in arguments and arguments.get("reservation_id") in self.reservations:
            self.reservations[arguments["reservation_id"]]["cabin"] = arguments["cabin"]
        return "done"

    def left_on_first_method(self, payment_methods):
        first = payment_methods[0]
        return self.methods[first["payment_id"]]["amount"] - first["amount"]

    def price_above_cheapest(self, flights, cabin):
        return self.above_best(flights, lambda legs: sum(leg["prices"][cabin] for leg in legs))

    def above_best(self, flights, cost):
        """How much more the booking's last journey costs than the best that the same search found."""
        numbers = [flight["flight_number"] for flight in flights]
        for journeys in self.searches:
            for legs in journeys:
                if [leg["flight_number"] for leg in legs] == numbers[-len(legs) :]:
                    return cost(legs) - min(map(cost, journeys))
        return None


def _stops(flights, flight_type):
    return len(flights) - {"one_way": 1, "round_trip": 2}[flight_type]


def _minutes(legs):
    start = _moment(legs[0]["date"], legs[0]["scheduled_departure_time_est"])
    end = _moment(legs[-1]["date"], legs[-1]["scheduled_arrival_time_est"])
    return (end - start) // timedelta(minutes=1)


def _moment(day, clock):
    """A time on the next day ends in "+1"."""
    time, _, days = clock.partition("+")
    return datetime.fromisoformat(f"{day}T{time}") + timedelta(days=int(days or 0))
