# yaml-language-server: $schema=../../docs/agent.schema.json
# A customer's conversation about an order. `python tour.py` walks through it with a scripted model.
name: order-assistant
instructions: |
  You help a customer with their order. Look it up before you say anything about it.

  If they want to be kept informed, say that you will, and wait. When the carrier reports a delay, tell them how long it
  is, and offer a change of address, or a refund if it is more than two days. Do only what they choose: they are asked
  to confirm it.
model:
  name: ${ORDERS_MODEL:-gpt-5-mini}
  stream: true
conversation: true
requesters: true                        # customers start it, with tokens of their own
tools:
  - python: orders.py
  - builtin: wait
triggers:
  carrier:
    webhook: {secret_env: CARRIER_SECRET}
    when: event.type == 'parcel.delayed'
    key: event.data.order_id
    match_fact: totals                  # it goes to the task that has looked this order up
    facts:
      days_late: {key: event.data.order_id, value: int(event.data.days)}
    # The model reads a number, and an id that the task already knew. So it stays untainted, and needs no staff.
    tell: "'Order ' + event.data.order_id + ' is ' + string(int(event.data.days)) + ' days late.'"
    untrusted: false
policy:
  approval: {signed: true}
  tools:
    "*_order":
      bind: {customer_id: user.id}      # whatever the model is told, it reaches only this customer's orders
    get_order:
      facts:
        totals: {key: result.id, value: result.total}
    redirect_order:
      impact: Order {order_id} goes to {address}.
    refund_order:
      risk: write                       # its effect would ask staff each time; here the rules below decide
      once_per: [order_id]
      impact: Order {order_id} is cancelled, and {amount} goes back to your card.
  rules:
    - {tool: [redirect_order, refund_order], then: confirm}
    - tool: refund_order
      when: args.amount != facts.totals[args.order_id]
      then: deny
      because: A refund is the order's total
    - tool: refund_order
      when: facts.days_late[args.order_id] <= 2   # with no word from the carrier this cannot be evaluated, which denies
      then: deny
      because: Only an order that is more than two days late is refunded
    - tool: refund_order
      when: args.amount > 200
      then: ask
      because: Staff approve refunds above 200
