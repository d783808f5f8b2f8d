from stewardry_cli.main import app

app(prog_name="stewardry")
