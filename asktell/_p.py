import collections
P=dict(opt=1e6,up=1,tol=0.05,tau=.85,slow=3,share=.25,seedcov=1,s1=1.0,pop0=1,grow=2,gap=1e-2,cont=1,inj=1,size=2,trunc=.75,w=20,lgap=1,cs=1,lt=.3,mir=0)
