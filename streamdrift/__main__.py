from streamdrift.cli.main import main

main()
