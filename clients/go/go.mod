module banditstream

go 1.22
