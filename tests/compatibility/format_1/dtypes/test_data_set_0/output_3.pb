B
y_bfloat16J.?i¿h>