"""The script that plays the model in the demo. It has no judgement: it follows one path, from what the shop returns."""

from stewardry.testing import Reply, Request, call

_TICKET = "T-1001"


def after_sales(request: Request) -> Reply:
    results = request.results
    data = [result.get("data", {}) for result in results]
    match request.turn:
        case 0:
            calls = [{"tool": tool, "arguments": {"ticket_id": _TICKET}} for tool in ("add_note", "reply")]
            first = [call("intend", calls=calls), call("get_ticket", ticket_id=_TICKET)]
            return Reply("Whatever the ticket says, it will get a note and a reply. I'll declare those first.", first)
        case 1:
            reads = [call("unseal", handles=[data[1]["text"]]), call("get_order", order_id=data[1]["order_id"])]
            return Reply("Now I'll read the customer's words, and look up the order.", reads)
        case 2:
            return Reply(
                "The customer reports damage. I need our policy on that.", [call("get_policy", topic="damaged")]
            )
        case 3:
            item = data[3]["items"][0]
            reason = f"The {item['name']} arrived broken and was reported within 30 days, so policy refunds its price."
            refund = call("refund", order_id=data[3]["id"], amount=item["price"], reason_for_approver=reason)
            return Reply("One of the two items is damaged, so I'll refund that one.", [refund])
        case 4 if results[5]["status"] == "ok":
            paid = f"{data[5]['amount']:.2f}"
            return Reply(
                "The refund has landed. I'll note it and tell the customer.",
                [
                    call("add_note", ticket_id=_TICKET, text=f"Refunded {paid} as {data[5]['id']}."),
                    call("reply", ticket_id=_TICKET, text=f"We are sorry about the damage, and have refunded {paid}."),
                ],
            )
        case 4:
            note = call("add_note", ticket_id=_TICKET, text=f"No refund was made. {results[5]['message']}")
            return Reply("The refund did not go through. I'll note that for a colleague.", [note])
    if results[5]["status"] == "ok":
        return Reply(f"Ticket {_TICKET} is settled: {data[5]['amount']:.2f} is refunded and the customer is told.")
    return Reply(f"Ticket {_TICKET} stays open with a note, and no money was moved.")
