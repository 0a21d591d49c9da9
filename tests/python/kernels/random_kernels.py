"""Writes random kernels whose results are exact, in whatever order a target adds.

A kernel reads `ints` and `floats`, and each program has its own part of `out` to write and read.
A few read outside an array.
"""

import math
import random

PARAMETERS = "ints, floats, out, n, stride"
INPUT_LENGTH = 9000
SLOTS = 6
MOST_ELEMENTS = 2048  # Of a block, and of a slot of `out`
_TYPES = ["int8", "uint8", "int32", "int32", "int64", "float16", "float32", "float32"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        rows, columns = self.random.choice([(4, 32), (16, 16), (2, 256), (32, 64), (64, 2), (8, 8)])
        self.shapes = [(), (rows,), (columns,), (rows, 1), (rows, columns), (columns, rows)]
        self.shapes += [(rows, columns)] * 2
        self.variables = {}  # Each name's type and shape
        self.lines = [f"mine = out + tl.program_id(0) * {SLOTS * MOST_ELEMENTS}"]
        self.depth = 0
        self.count = 0

    def text(self):
        for _ in range(self.random.randint(6, 14)):
            self.statement()
        for slot, name in enumerate(list(self.variables)[-(SLOTS - 2) :], 2):
            self.add(f"tl.store({self.place(slot, self.variables[name][1])}, {name})")
        return "\n".join(self.lines)

    def add(self, line):
        self.lines.append("    " * self.depth + line)

    def pick(self, *choices):
        """Calls the choice if it is a function."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def position(self, shape, axis):
        return f"tl.arange(0, {shape[axis]})" + (
            "" if len(shape) == 1 else ["[:, None]", "[None, :]"][axis]
        )

    def scalar(self):
        return self.pick("n", "stride", "tl.program_id(0)", "3", "17", "(n - 20)")

    def place(self, slot, shape):
        """Pointers to distinct elements of the program's own."""
        start = f"mine + {slot * MOST_ELEMENTS}"
        if len(shape) < 2:
            at = self.position(shape, 0) if shape else "0"
            return self.pick(f"{start} + {at}", f"{start} + {math.prod(shape) - 1} - {at}")
        i, j = self.position(shape, 0), self.position(shape, 1)
        return self.pick(f"{start} + {i} * {shape[1]} + {j}", f"{start} + {i} + {j} * {shape[0]}")

    def offsets(self, shape):
        terms = [self.pick("0", "tl.program_id(0)", "n", "300")]
        for axis in range(len(shape)):
            at = self.position(shape, axis)
            terms.append(
                self.pick(
                    at,
                    at,
                    f"{at} * stride",
                    f"{at} * 7",
                    f"({shape[axis]} - {at})",
                    f"({at} + 5) % (n + 1)",
                    f"({at} >> 1)",
                )
            )
        if self.random.random() < 0.15 and shape in self.shapes:
            terms.append(f"({self.expression('int32', shape, 2)} & 255)")
        if self.random.random() < 0.02:
            terms.append(str(INPUT_LENGTH - 310))
        return " + ".join(terms)

    def mask(self, shape, depth=0):
        if not shape:
            return f"({self.scalar()} < n)"
        at = self.position(shape, self.random.randrange(len(shape)))
        return self.pick(
            lambda: f"({at} {self.pick('<', '<', '<=', '>=')} {self.scalar()})",
            lambda: f"({at} + {self.scalar()} < n)",
            lambda: f"({self.position(shape, 0)} >= {self.position(shape, len(shape) - 1)})",
            lambda: f"({self.mask(shape)} {self.pick('&', '&', '|')} {self.mask(shape)})",
            lambda: f"({self.expression('int32', shape, depth + 2)} > 0)",
            "(n > 9)",
        )

    def load(self, shape, depth):
        pointer = self.pick(
            lambda: f"ints + {self.offsets(shape)}",
            lambda: f"floats + {self.offsets(shape)}",
            lambda: self.place(self.random.randrange(2), shape),
        )
        masked = self.pick(
            "", *[lambda: f", mask={self.mask(shape, depth)}, other={self.pick(0, 2)}"] * 2
        )
        return f"tl.load({pointer}{masked})"

    def whole(self, shape, depth):
        """Small integers as floats, whose sums and products are exact."""
        return (
            f"({self.expression('int32', shape, depth)} % 8).to(tl.{self.pick('float32', 'int32')})"
        )

    def reduction(self, shape, depth):
        if len(shape) == 2:
            return f"{self.reduction(shape[:1], depth)}[:, None]"
        wider = [
            (s, axis)
            for s in self.shapes
            for axis in range(len(s))
            if s[:axis] + s[axis + 1 :] == shape
        ]
        source, axis = self.random.choice(wider)
        return f"tl.{self.pick('sum', 'max', 'min')}({self.whole(source, depth)}, {axis})"

    def product(self, shape, depth):
        steps = self.pick(*[size for size in (1, 8, 16, 32) if size * max(shape) <= MOST_ELEMENTS])
        dtype = self.pick("float32", "float16", "int8")
        factors = [self.small((shape[0], steps), depth), self.small((steps, shape[1]), depth)]
        return f"tl.dot({factors[0]}.to(tl.{dtype}), {factors[1]}.to(tl.{dtype}))"

    def small(self, shape, depth):
        if shape in self.shapes:
            return self.whole(shape, depth)
        return f"(tl.load(ints + {self.offsets(shape)}) % 8)"

    def expression(self, dtype, shape, depth=0):
        def same():
            return self.expression(dtype, shape, depth + 1)

        names = [name for name, (_, its) in self.variables.items() if its == shape]
        choices = [lambda: self.load(shape, depth), *names[-3:], *names[-3:]]
        if depth < 3:
            symbols = ["+", "-", "*"] + ["^", "//", "%"] * ("int" in dtype)
            choices += [
                *[lambda: f"({same()} {self.pick(*symbols)} {same()})"] * 4,
                lambda: f"tl.where({self.mask(shape, depth)}, {same()}, {same()})",
                lambda: f"tl.{self.pick('minimum', 'maximum')}({same()}, {same()})",
                lambda: self.expression(self.pick(*_TYPES), shape, depth + 1),
                lambda: self.expression(
                    dtype, shape[1:] if shape[1:] in self.shapes else (), depth + 1
                ),
                lambda: self.reduction(shape, depth + 1),
            ]
            if shape:
                choices.append(lambda: f"({self.position(shape, 0)} + {self.scalar()})")
            if len(shape) == 2 and shape[1] > 1:
                choices.append(lambda: f"{self.expression(dtype, shape[::-1], depth + 1)}.T")
                choices.append(lambda: self.product(shape, depth + 1))
        return f"tl.broadcast_to({self.pick(*choices)}.to(tl.{dtype}), {shape})"

    def assign_new(self):
        self.count += 1
        dtype, shape = self.pick(*_TYPES), self.pick(*self.shapes)
        self.add(f"v{self.count} = {self.expression(dtype, shape)}")
        self.variables[f"v{self.count}"] = dtype, shape

    def assign_old(self):
        if not self.variables:
            return self.assign_new()
        names = self.random.sample(list(self.variables), min(len(self.variables), self.pick(1, 2)))
        values = []
        for name in names:
            dtype, shape = self.variables[name]
            step = self.expression(dtype, self.pick((), shape), 2)
            values.append(self.pick(self.expression(dtype, shape, 1), f"{name} + {step}"))
        return self.add(f"{', '.join(names)} = {', '.join(values)}")

    def store(self):
        shape = self.pick(*self.shapes)
        value = self.expression(self.pick(*_TYPES), shape, 1)
        mask = self.pick(None, lambda: self.mask(shape))
        self.add(f"tl.store({self.place(self.random.randrange(2), shape)}, {value}, {mask})")

    def block(self, header, *first_lines):
        self.add(header)
        outer = dict(self.variables)
        self.depth += 1
        for line in first_lines:
            self.add(line)
        for _ in range(self.random.randint(1, 3)):
            self.statement()
        self.depth -= 1
        self.variables = outer

    def branch(self):
        self.block(f"if {self.expression('int32', (), 2)} & 1:")
        if self.random.random() < 0.5:
            self.block("else:")

    def loop(self):
        self.count += 1
        turn = f"turn{self.count}"
        if self.random.random() < 0.7:
            self.block(f"for {turn} in range({self.pick('n % 4', '2', '5, n % 3, -2')}):")
        else:
            self.add(f"{turn} = 0")
            self.block(f"while {turn} < stride:", f"{turn} += 1")

    def statement(self):
        simple = [self.assign_new] * 2 + [self.assign_old] * (1 + 2 * self.depth) + [self.store]
        self.pick(*simple, *[self.branch, self.loop] * (self.depth < 2))
