def cause(line, ours):
    return ""
