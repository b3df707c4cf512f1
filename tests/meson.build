subdir('unit')
subdir('fuzz')
subdir('differential')
subdir('sequences')
