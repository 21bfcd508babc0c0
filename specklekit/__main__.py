from specklekit.cli import main

main()
