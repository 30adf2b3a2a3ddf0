module choose

go 1.22

require banditstream v0.0.0

replace banditstream => ../../../clients/go
