from comind_pg.cli import main

main()
