# yaml-language-server: $schema=../../docs/agent.schema.json
# Reimbursing expenses. `python tour.py` walks through it with a scripted model and timers of seconds.
name: expenses
instructions: |
  You reimburse an employee's expense report. Read the report, reserve its total from the cost centre's budget, pay it,
  and tell the employee. If a step is refused, say why and stop.
model: ${EXPENSES_MODEL:-gpt-5-mini}
tools:
  - python: books.py
policy:
  preferences:
    - Open a receipt only if the report is unclear without it.
  mask: true
  approval:
    roles: [manager]
    expires: ${EXPENSES_EXPIRES:-3d}
    remind_every: ${EXPENSES_REMIND:-1d}
    escalate_to: [cfo]
  tools:
    "*":
      bind: {employee_id: user.id}    # whatever the model is told, it sees and pays only this employee
    get_report:
      facts:
        totals: {key: result.id, value: result.total}
    reserve_budget:
      grounded: {amount: get_report}
      undo: {tool: release_budget, arguments: {reservation_id: result.reservation_id}}
    pay:
      risk: write                     # its effect would make every payment ask; the rules below say which do
      requires: {tool: reserve_budget, same: [report_id]}
      once_per: [report_id]
      precheck:
        tool: get_report
        holds: result.status == 'submitted'
        because: The report is no longer waiting to be paid.
      impact: Transfers {amount} to {employee_id} for the report {report_id}.
      undo: {tool: recall_payment, arguments: {payment_id: result.payment_id}}
    release_budget: {withheld: true}  # only an undo runs these two
    recall_payment: {withheld: true, approval: {roles: [finance]}}
  rules:
    - tool: pay
      when: args.amount > facts.totals[args.report_id]
      then: deny
      because: More than the report's total
    - tool: pay
      sum: amount
      per: [user]
      within: 24h
      over: 200
      then: ask
      because: A manager approves above 200
    - tool: pay
      when: args.amount > 2000
      then: ask
      because: Two people in finance approve above 2,000
      approval: {roles: [finance], quorum: 2}
    - tool: [reserve_budget, pay]
      when: args.amount > 20000
      then: handover
      because: This is a purchase, not an expense
limits:
  deadline: 10d
