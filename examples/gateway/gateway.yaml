# yaml-language-server: $schema=../../docs/agent.schema.json
name: shop
gateway: true
requesters: true
tools:
  - mcp:
      command: [python, ../after-sales/shop.py]
      env:
        SHOP_DB: ${SHOP_DB:-shop.db}
policy:
  tools:              # The shop's other tools have no risk here, so no caller is shown them.
    "get_*": read
    refund:
      risk: high
      recovery: key
      errors: final   # The shop changes nothing when it refuses a refund.
      impact: Pays {amount} back to the card that paid for order {order_id}.
