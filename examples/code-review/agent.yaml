# yaml-language-server: $schema=../../docs/agent.schema.json
#
# Needs `pip install mcp-server-git` in Stewardry's environment. Stage some changes in a repository, then:
#   REPOSITORY=/path/to/repo stewardry run examples/code-review "Review what is staged in /path/to/repo"
name: code-review
instructions: |
  You review the staged changes in a git repository.

  Read the status and the staged diff. If you find a bug, a secret or a leftover from debugging, do not commit: report
  it. Otherwise commit, with a short imperative subject in the style of the recent log and a body that says why.
model: ${CODE_REVIEW_MODEL:-gpt-5-mini}
tools:
  - mcp:
      command: [mcp-server-git, --repository, "${REPOSITORY}"]
policy:
  # The server can also reset, check out and branch. Those tools have no risk here, so they are neither offered nor run.
  tools:
    git_status: read
    git_log: {risk: read, max_calls: 2}
    git_diff_staged:
      risk: read
      description: Show the changes that are staged, which are exactly what git_commit would record.
    git_commit:
      risk: high
      impact: {tool: git_diff_staged}   # The approver reads the diff itself, not the model's account of it.
output:
  type: object
  properties:
    committed: {type: boolean}
    findings: {type: array, items: {type: string}}
  required: [committed, findings]
