from ml4ray.cli import main

main()
