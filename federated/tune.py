from types import SimpleNamespace
T = SimpleNamespace(bump=.03, bp=4, leps=.1, f0=1., lfl=.1, trust=1.2, lts=4., omx=1.5, inner=2, ramp=6, fts=4., feps=.3,  admm=0, h=1.3, hd=1.0, om=1.6, sor=1.0, fl=0.3, up=1.0, down=1.0, stall=0.5, pew=3.0, sweeps=2, gsweeps=1, gsor=1.0, rep=6, repsor=1.5, repoff=0.1, slack=0.95, ts=2.5, pts=1.5, eps=0.3, sup=0.15,
  zw=0.0, gw=10.0, ew=1.0, damp=0.6, ws=0.8, t0=1.0, every=5, every2=4, grow=0.06, first=3, band=1, M=2048, v=0, gate=1.0, wa=3.0, tb=0.05)
