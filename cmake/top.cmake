# The full-screen view of `sonde top`. Static builds print tables only.
sonde_workstation_libraries(ncursesw)
