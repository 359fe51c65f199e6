from osal.cli import main

main()
