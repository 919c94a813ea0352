from benchmarks.features import main

main()
