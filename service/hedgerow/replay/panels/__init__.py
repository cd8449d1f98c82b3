"""Tables as forecasters keep them: many series and horizons, a row for each expert, or the truths in a second table.

``columns`` finds what each column is for, ``keys`` reads those that tell questions apart, ``long`` gathers each
question's rows, ``truths`` looks its label up, and ``timing`` says when it is asked and when its truth is known.
``source`` puts those together as an ordinary table of questions, which ``TableSource`` then reads.
"""
