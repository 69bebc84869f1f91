from thervis.cli import main

main()
