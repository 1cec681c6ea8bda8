from kubevitals.cli.main import main

main()
