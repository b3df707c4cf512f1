// The note that Go's linker puts in a program: the sizes of its owner and text, its type, and those two.
asm(".pushsection .note.go.buildid, \"a\", %note\n.balign 4\n.long 4, 4, 4\n.ascii \"Go\\0\\0\", "
    "\"none\"\n.popsection");
