from brainlayers.project.cli import main

main()
