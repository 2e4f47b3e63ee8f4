from vmtune.cli.main import main

main()
