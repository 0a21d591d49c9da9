
B	y_float16J)¸d¹G8