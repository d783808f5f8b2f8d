# yaml-language-server: $schema=agent.schema.json
name: NAME
instructions: |
  You settle complaints about orders. Look the order up before you act.
  Refund what a broken item cost, and never more than the order's total.
model: gpt-5-mini
tools:
  - python: tools.py
policy:
  tools:
    refund:
      impact: Pays {amount} back for order {order_id}.
  approval:
    expires: 3d
limits:
  steps: 20
