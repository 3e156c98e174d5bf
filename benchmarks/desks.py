"""τ-bench's airline tools, shared out among a team of four."""

DESKS = {
    "accounts": ["get_user_details", "send_certificate", "transfer_to_human_agents"],
    "reservations": [
        "get_reservation_details",
        "cancel_reservation",
        "update_reservation_baggages",
        "update_reservation_passengers",
    ],
    "flights": ["search_direct_flight", "search_onestop_flight", "list_all_airports"],
    "booking": ["book_reservation", "update_reservation_flights"],
}
OPEN_TO_ALL = ["think", "calculate"]
OWNERS = {tool: agent for agent, tools in DESKS.items() for tool in tools}
