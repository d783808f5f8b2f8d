# yaml-language-server: $schema=../../docs/agent.schema.json
name: after-sales
instructions: |
  You settle after-sales tickets for a small shop.

  First intend a note and a reply on the ticket. Then read the ticket, its order and the policy that applies. Refund
  only what the policy allows, and only for the items concerned. Once a refund has landed, add a note to the ticket. If
  a refund is rejected, do not promise one. If the policy does not cover the case, escalate; otherwise always reply to
  the customer.

  End with one sentence that says what you did.
model: ${AFTER_SALES_MODEL:-gpt-5-mini}
tools:
  - mcp:
      command: [python, shop.py]
      env:
        SHOP_DB: ${SHOP_DB:-shop.db}
policy:
  tools:
    "get_*": read
    get_ticket: {sealed: [text, entries.text]}   # The customer's words. Reading them taints the task.
    # These need no approval even then, if the model intended them for this ticket before it read.
    add_note: {risk: write, recovery: key, intent: {free: [text]}}
    reply: {risk: write, recovery: key, intent: {free: [text]}}
    refund:
      risk: high
      recovery: key
      errors: final   # The shop changes nothing when it refuses a refund.
      impact: Pays {amount} back to the card that paid for order {order_id}. This cannot be undone.
